"""A thread that never rests, and never needs the interpreter's lock."""

import ctypes
import threading


def start():
    libc, lock = ctypes.CDLL(None), ctypes.pointer(ctypes.c_int())
    libc.pthread_spin_init(lock, 0)
    libc.pthread_spin_lock(lock)
    threading.Thread(target=libc.pthread_spin_lock, args=[lock], daemon=True).start()
