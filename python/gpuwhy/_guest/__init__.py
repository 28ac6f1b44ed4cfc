"""The Python that runs inside the program, under `gpuwhy try` and `gpuwhy run --apply`.

The program may use another Python than gpuwhy's, from 3.9 on. So this needs only the standard library, imports its own
modules by relative names, and reaches a framework only once the program has imported it.
"""
