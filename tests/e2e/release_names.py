"""The names that the manual of release 942da68 gives to programs. Each string is a list of words.

Users' programs depend on these. Take one out only where users gain, and with an upgrade step in CHANGELOG.md.
"""

# docs/json.md. A key here is the path to an object, through any lists on the way.
WHERE = "file line function source module"
REPORT = {
    "": "schema devices processes findings notes job losses notices source ending duration_ns",
    "findings": "cause device pid rank saving where headline evidence advice example",
    "findings.where": WHERE,
    "findings.example": "start_ns end_ns",
    "devices": """index name uuid host kernels graphs copies memsets kernel_ns span_ns busy_ns idle_ns comm_ns
        comm_hidden_ns steady steps traced_share overhead untraced_stalls longest_gaps top_kernels copy_totals ranges
        sampled_lines samples sampled_ns utilization_mean sm_active_mean occupancy_mean tensor_active_mean
        dram_active_mean memory_used_max_bytes memory_total_bytes sm_clock_mean_mhz temperature_max_c power_mean_w
        power_max_w power_limit_w energy_j throttle_ns pcie_tx_mean_bytes_per_s pcie_rx_mean_bytes_per_s
        nvlink_tx_bytes nvlink_rx_bytes nvlink_use nvlink_answer nvlinks peer_copies copy_spreads pcie_generation
        pcie_width pcie_max_generation pcie_max_width numa_node far_thread_share far_memory_share events mig_instance
        shares_memory idle_lines limit remarks""",
    "devices.steady": "start_ns end_ns span_ns busy_ns idle_ns",
    "devices.steps": "count median_ns operations slow slow_excess_ns slow_every slowest",
    "devices.untraced_stalls": "count total_ns longest",
    "devices.longest_gaps": "start_ns end_ns cause where range stack",
    "devices.top_kernels": "name count total_ns grid block registers shared_bytes",
    "devices.copy_totals": "direction host_memory count total_ns bytes bytes_per_s",
    "devices.ranges": "name count host_ns gpu_ns",
    "devices.sampled_lines": "where gpu_ns",
    "devices.nvlinks": """number active generation peer_kind peer capacity_bytes_per_s errors tx_bytes
        tx_mean_bytes_per_s tx_max_bytes_per_s rx_bytes rx_mean_bytes_per_s rx_max_bytes_per_s""",
    "devices.peer_copies": "peer count total_ns bytes",
    "devices.copy_spreads": "direction host_memory bytes count p5_bytes_per_s median_bytes_per_s p95_bytes_per_s",
    "devices.events": "time_ns kind code",
    "devices.idle_lines": "where idle_ns",
    "processes": """pid rank command user peak_allocated_bytes peak_lower_bound_bytes framework_peak_bytes
        peak_sampled_bytes peak_lines cpu_cores cpu_cores_allowed feeding_thread_cpu spinning remarks""",
    "processes.peak_lines": "where bytes",
}
JOB = {
    "job": "id world_size missing_ranks ranks straggler stall bad_files gpus gpu_ns energy_j lost_gpu_ns lost_energy_j",
    "job.ranks": """rank host pid device file clock_offset_ns comm_ns comm_hidden_ns comm_waiting_ns comm_transfer_ns
        comm_unmatched_ns working_share comm_share waiting_share transfer_share""",
    "job.straggler": "rank host cause where",
    "job.stall": "duration_ns groups",
    "job.stall.groups": "ranks pids differs state where stack",
    "job.bad_files": "file problem",
    "files": "file ranks command duration_ns wall_clock_ns",
    "devices": "file",
    "processes": "file",
    "findings": "ranks lost_gpu_ns lost_energy_j",
}
DIFF = {
    "": "schema time_change peak_allocated_bytes peak_is_lower_bound findings_gone findings_new remarks devices",
    "devices": """index basis time_ns time_change steps median_ns noise_ns busy_ns idle_ns operations kernels copies
        utilization_mean memory_used_max_bytes power_mean_w""",
    "devices.time_ns": "a b",
    "devices.kernels": "name count time_ns",
    "devices.copies": "name count time_ns bytes",
}

# docs/fleet.md
FLEET = {"": "files_read files_skipped gpu_hours kwh lost_gpu_hours lost_kwh causes jobs bad_files"}
FLEET_TABLES = {
    "jobs": """job job_id command started duration_ns gpus world_size missing_ranks cause straggler straggler_cause
        gpu_hours kwh lost_gpu_hours lost_kwh""",
    "findings": """job cause note saving lost_gpu_hours lost_kwh rank ranks source_file line function headline
        evidence advice""",
    "ranks": """job file host rank pid device clock_offset_ns comm_ns comm_hidden_ns comm_waiting_ns comm_transfer_ns
        comm_unmatched_ns working_share comm_share waiting_share transfer_share""",
    "files": "file job problem",
}
RUN_TABLES = {
    "kernels": """start_ns end_ns duration_ns name device stream pid correlation grid_x grid_y grid_z block_x block_y
        block_z registers static_shared_bytes dynamic_shared_bytes""",
    "graphs": "start_ns end_ns duration_ns device stream pid correlation",
    "copies": "start_ns end_ns duration_ns bytes direction source destination device stream pid correlation peer",
    "memsets": "start_ns end_ns duration_ns bytes device stream pid correlation",
    "calls": "start_ns end_ns duration_ns name result pid thread correlation",
    "allocations": "time_ns bytes release memory address pool_bytes device pid correlation",
    "ranges": "start_ns end_ns duration_ns name kind domain pid thread",
    "idle": "start_ns end_ns duration_ns cause device",
    "throttling": "start_ns end_ns duration_ns reason device",
    "samples": """time_ns device mig_instance utilization_pct memory_utilization_pct memory_used_bytes
        memory_reserved_bytes sm_clock_mhz memory_clock_mhz temperature_c power_w power_limit_w energy_j clock_reasons
        pcie_tx_bytes_per_s pcie_rx_bytes_per_s pcie_generation pcie_width sm_active_pct occupancy_pct
        tensor_active_pct dram_active_pct fp32_active_pct fp64_active_pct nvlink_tx_bytes_per_s nvlink_rx_bytes_per_s
        sw_thermal_us hw_thermal_us hw_power_brake_us""",
    "nvlink": "time_ns device link active tx_bytes rx_bytes errors",
    "devices": """device name uuid host pci_bus compute_capability multiprocessors threads_per_multiprocessor
        blocks_per_multiprocessor registers_per_multiprocessor shared_bytes_per_multiprocessor copy_engines
        memory_bytes memory_bytes_per_s max_sm_clock_mhz default_power_limit_w max_pcie_generation max_pcie_width
        own_pcie_generation numa_node nvlink_count""",
    "processes": "pid rank command peak_allocated_bytes peak_sampled_bytes cpu_cores",
    "findings": "cause note saving rank source_file line function headline evidence advice device pid",
}

# The columns that `export --to csv` wrote, for the tables of docs/export-and-diff.md.
CSV_TABLES = {
    "operations": """start_ns end_ns correlation bytes name grid_x grid_y grid_z block_x block_y block_z registers
        static_shared_bytes dynamic_shared_bytes stream pid device peer channel kind direction source destination""",
    "samples": RUN_TABLES["samples"].replace("mig_instance", ""),
    "idle": "start_ns end_ns device pid cause file line function",
    "calls": "start_ns end_ns correlation name pid thread result kind",
    "call_targets": "time_ns correlation pid stream event",
    "allocations": "time_ns address bytes correlation pool_bytes pid device memory release",
    "ranges": "start_ns end_ns name domain pid thread kind",
    "host_samples": "time_ns pid thread file line function gil_holder state",
    "usage": "start_ns end_ns pid thread cpu_us system_us queued_us read_bytes written_bytes",
}

# docs/watch.md: the metrics, after `gpuwhy_`, and their labels besides `gpu` and `uuid`.
METRICS = {
    "gpu_info": "name driver",
    """gpu_up gpu_utilization_ratio gpu_sm_active_ratio gpu_occupancy_ratio gpu_tensor_active_ratio
        gpu_dram_active_ratio gpu_memory_used_bytes gpu_memory_reserved_bytes gpu_memory_size_bytes gpu_sm_clock_hertz
        gpu_memory_clock_hertz gpu_temperature_celsius gpu_power_watts gpu_power_limit_watts gpu_energy_joules_total
        pcie_transmit_bytes_per_second pcie_receive_bytes_per_second pcie_generation pcie_lanes""": "",
    "gpu_throttled_seconds_total": "reason",
    "gpu_xid_errors_total": "xid",
    """nvlink_up nvlink_capacity_bytes_per_second nvlink_transmit_bytes_total nvlink_receive_bytes_total
        nvlink_errors_total""": "link",
    "process_memory_bytes process_peak_memory_bytes process_utilization_ratio": "pid user program",
}
