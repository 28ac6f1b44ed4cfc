"""Reads a recording by the rules of release 942da68's docs/file-format.md, and shares no code with gpuwhy.

The tables are those of that release's src/model/schema.hpp. They describe files that exist, so never change them.
"""

import struct

import pyarrow

# A column that ends in ? holds readings, which may be unknown, and one that ends in $ refers to a string.
SCHEMA = {
    2: """devices index name$ uuid$ host$ pci_bus$ compute_capability? multiprocessors? threads_per_multiprocessor?
        blocks_per_multiprocessor? registers_per_multiprocessor? shared_bytes_per_multiprocessor? copy_engines?
        memory_bytes? memory_bytes_per_s? max_sm_clock_mhz? default_power_limit_w? max_pcie_generation?
        max_pcie_width? own_pcie_generation? numa_node? near_cpus$ nvlink_count? mig_instance shares_memory""",
    3: """processes start_ns end_ns pid parent host$ command$ rank opened_gpu tracer_worked allocations_complete
        cpus_allowed? cpu_quota? user$""",
    4: "streams process device context number kind",
    5: "shapes grid_x grid_y grid_z block_x block_y block_z registers static_shared_bytes dynamic_shared_bytes",
    6: "frames function$ file$ line module$ source$ language user",
    7: "stacks frame caller",
    8: "traced start_ns end_ns process device",
    32: """operations start_ns end_ns correlation bytes? name$ shape stream process device peer channel kind direction
        source destination""",
    33: "calls start_ns end_ns correlation name$ process thread result kind",
    34: "call_targets time_ns correlation process stream event",
    35: "allocations time_ns address bytes correlation pool_bytes? process device memory release",
    36: "ranges start_ns end_ns name$ domain$ process thread kind",
    37: "delays start_ns end_ns process thread kind",
    38: """samples time_ns device utilization_pct? memory_utilization_pct? memory_used_bytes? memory_reserved_bytes?
        sm_clock_mhz? memory_clock_mhz? temperature_c? power_w? power_limit_w? energy_j? clock_reasons?
        pcie_tx_bytes_per_s? pcie_rx_bytes_per_s? pcie_generation? pcie_width? sm_active_pct? occupancy_pct?
        tensor_active_pct? dram_active_pct? fp32_active_pct? fp64_active_pct? nvlink_tx_bytes_per_s?
        nvlink_rx_bytes_per_s? sw_thermal_us? hw_thermal_us? hw_power_brake_us?""",
    39: "process_samples time_ns device driver_pid process memory_bytes? utilization_pct? peak_memory_bytes?",
    40: "host_samples time_ns process thread stack gil_holder state",
    41: "usage start_ns end_ns process thread cpu_us? system_us? queued_us? read_bytes? written_bytes?",
    42: "anchors time_ns wall_clock_ns",
    43: "nvlink_samples time_ns device number active? tx_bytes? rx_bytes? errors?",
    44: "device_events time_ns device kind code?",
    45: "placements time_ns process thread node pinned_bytes?",
    96: "facts time_ns process key$ value$",
    97: "notices time_ns process text$",
    98: "losses time_ns process name$ count?",
    99: "nvlinks time_ns device number generation? max_bytes_per_s? peer_kind peer peer_pci_bus$",
}
STRINGS, FIRST_EVENTS = 1, 32
OPERATION_KINDS = ["kernel", "graph", "copy", "memset"]


class Bytes:
    def __init__(self, content):
        self.content, self.at = content, 0

    def integer(self):
        value = shift = 0
        while True:
            byte = self.content[self.at]
            self.at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value

    def sized(self):
        size = self.integer()
        self.at += size
        return self.content[self.at - size : self.at]


def chunks(content):
    """Each as its kind, its number of rows, the index of its first row and its plain payload."""
    assert content[:12] == b"\x89GPUWHY\n\1\0\0\0"
    at = 12
    while at < len(content):
        marker, size, _, kind, rows, first, plain_size = struct.unpack_from("<4sIQIIII", content, at)
        assert marker == b"\xf7GWY"
        at += 48 + size
        if rows:
            yield (
                kind,
                rows,
                first,
                Bytes(pyarrow.decompress(content[at - size : at], plain_size, "zstd", asbytes=True)),
            )


def column(payload, rows, first_column, readings):
    style, coded = payload.integer(), Bytes(payload.sized())
    values, before = [], 0
    for row in range(rows):
        number = coded.integer() - readings
        if number < 0:
            values.append(None)
            continue
        base = first_column[row] if style & 3 == 2 else before if style & 3 == 1 else 0
        before = base + ((number >> 1) ^ -(number & 1))
        values.append(before / 10 ** (style >> 2) if readings else before)
    return values


def read(path):
    """Each table by its name, as a list of rows, with the strings spelled out."""
    strings, stored = {0: ""}, {kind: {} for kind in SCHEMA}
    for kind, rows, first, payload in chunks(path.read_bytes()):
        if kind == STRINGS:
            strings |= {first + row + 1: payload.sized().decode() for row in range(rows)}
        else:
            columns = []
            for name in SCHEMA[kind].split()[1:]:
                columns.append(column(payload, rows, columns and columns[0], name.endswith("?")))
            start = first if kind < FIRST_EVENTS else len(stored[kind])
            stored[kind] |= dict(enumerate(zip(*columns, strict=True), start))
        assert payload.at == len(payload.content), "a later gpuwhy has written this file"

    tables = {}
    for kind, rows in stored.items():
        table, *names = SCHEMA[kind].split()
        tables[table] = [
            {name.rstrip("?$"): strings[cell] if "$" in name else cell for name, cell in zip(names, row, strict=True)}
            for _, row in sorted(rows.items())
        ]
    return tables
