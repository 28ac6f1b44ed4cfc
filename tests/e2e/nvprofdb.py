"""Databases of nvprof's, made up row by row in the tables of one that gpuwhy wrote."""

import shutil
import sqlite3
import struct

PREFIX = "CUPTI_ACTIVITY_KIND_"
EPOCH = 1_700_000_000 * 10**9
PID = 100

# Only nvprof itself fills these.
MORE_TABLES = {
    "UNIFIED_MEMORY_COUNTER": "counterKind value start end address srcId dstId streamId processId flags",
    "CDP_KERNEL": """cacheConfig sharedMemoryConfig registersPerThread start end deviceId contextId streamId gridX gridY
        gridZ blockX blockY blockZ staticSharedMemory dynamicSharedMemory localMemoryPerThread localMemoryTotal
        correlationId gridId parentGridId queued submitted completed parentBlockX parentBlockY parentBlockZ name""",
}


class Database:
    """Times count from EPOCH, and None is the 0 that CUPTI gives for an unknown one."""

    def __init__(self, template, path, devices=2):
        self.path = shutil.copy(template, path)
        self.sql = sqlite3.connect(path)
        self.sql.execute("PRAGMA synchronous = OFF")
        for (table,) in self.sql.execute("SELECT name FROM sqlite_master WHERE name GLOB 'CUPTI*'").fetchall():
            self.sql.execute(f"DELETE FROM {table}")
        for table, columns in MORE_TABLES.items():
            typed = ", ".join(f"{name} {'BLOB' if name == 'cacheConfig' else 'INT'}" for name in columns.split())
            self.sql.execute(f"CREATE TABLE {PREFIX}{table}(_id_ INTEGER PRIMARY KEY, {typed})")
        self.strings = {None: 0}
        self.markers = 0
        for device in range(devices):
            self.add("DEVICE", id=device, name="Made-up GPU 9000", uuid=bytes([device + 1] * 16), isCudaVisible=1)
            self.add("CONTEXT", contextId=device + 1, deviceId=device, computeApiKind=1, nullStreamId=7)

    def string(self, text):
        if text not in self.strings:
            self.strings[text] = self.sql.execute("INSERT INTO StringTable VALUES(NULL, ?)", [text]).lastrowid
        return self.strings[text]

    def add(self, table, **values):
        values |= {key: self.string(values[key]) for key in {"name", "domain"} & set(values)}
        values |= {
            key: 0 if values[key] is None else EPOCH + values[key]
            for key in {"start", "end", "timestamp"} & set(values)
        }
        _, *columns = self.sql.execute(f"PRAGMA table_info({PREFIX}{table})").fetchall()
        blank = {"cacheConfig": bytes(1), "pAccessPolicyWindow": bytes(8)}
        row = [values.pop(name, blank.get(name, 0)) for _, name, *_ in columns]
        assert not values
        self.sql.execute(f"INSERT INTO {PREFIX}{table} VALUES(NULL{', ?' * len(row)})", row)

    def work(self, table, start, length, device=0, **values):
        place = {"deviceId": device, "contextId": device + 1, "streamId": 7, "correlationId": 1}
        self.add(table, **{"start": start, "end": start + length} | place | values)

    def kernel(self, name, start, length, table="CONCURRENT_KERNEL", **values):
        shape = {f"{part}{axis}": 1 for part in ("grid", "block") for axis in "XYZ"}
        self.work(table, start, length, name=name, **shape | values)

    def copy(self, start, length, size, table="MEMCPY", **values):
        self.work(table, start, length, bytes=size, **{"copyKind": 1, "srcKind": 1, "dstKind": 3} | values)

    def call(self, number, start, length, table="RUNTIME", **values):
        self.add(table, cbid=number, start=start, end=start + length, processId=PID, **{"threadId": 1} | values)

    def marker(self, name, start, end=None, mark=False, thread=1, domain=None):
        """A mark, a range, or without `end` a range that is left open."""
        self.markers += 1
        shared = {"id": self.markers, "objectKind": 2, "objectId": struct.pack("<IiI", PID, thread, 0)}
        self.add("MARKER", flags=1 if mark else 2, timestamp=start, name=name, domain=domain, **shared)
        if end is not None:
            self.add("MARKER", flags=4, timestamp=end, domain=domain, **shared)

    def name(self, kind, name, *ids):
        self.add("NAME", objectKind=kind, objectId=struct.pack("<III", *ids), name=name)

    def close(self):
        self.sql.commit()
        self.sql.close()
        return self.path
