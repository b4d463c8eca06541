"""Threads that help native code with its shared loops.

A thread that comes to such a loop posts it at its seat on a board, and takes chunks from the front. Idle
threads take them from the back. No thread waits for one that has not begun a chunk.
"""

import ctypes
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from cubicsim.kernel.access import MOST_THREADS, SEATS
from cubicsim.kernel.compiling import function_addresses, host

_SPINS = 2000  # looks at the board, between two of a helper's looks at the clock
_WINDOW = 0.02  # s, over which a helper sees whether it is of use, and the machine has cores to spare
_SPARE = 0.75  # of a core, that the last thread must have had
_LONGEST_REST = 2.0  # s

# The board's first line has the number of threads and the address of `deal`. Then each seat has a line.
_RUNTIME = """
%seat = type {{i32, i32, ptr, ptr, ptr, ptr, [24 x i8]}}  ; ends, done, fault, function, slots, frame

; Takes some of a posted loop's chunks, fewer as they run out. The two ends are the halves of one word.
define internal i1 @take(ptr %post, i32 %seat, i32 %threads, i1 %from_back) nounwind {{
entry:
  br label %look
look:
  %ends = load atomic i32, ptr %post monotonic, align 4
  %front = and i32 %ends, 65535
  %back = lshr i32 %ends, 16
  %left = sub i32 %back, %front
  %any = icmp sgt i32 %left, 0
  br i1 %any, label %try, label %none
try:
  %part = udiv i32 %left, %threads
  %some = call i32 @llvm.umax(i32 %part, i32 1)
  %lowered = mul i32 %some, -65536
  %change = select i1 %from_back, i32 %lowered, i32 %some
  %after = add i32 %ends, %change
  %swap = cmpxchg ptr %post, i32 %ends, i32 %after acquire monotonic
  %won = extractvalue {{i32, i1}} %swap, 1
  br i1 %won, label %begin, label %look
begin:
  %lower = sub i32 %back, %some
  %first = select i1 %from_back, i32 %lower, i32 %front
  %last = add i32 %first, %some
  %at_done = getelementptr %seat, ptr %post, i32 0, i32 1
  %at_fault = getelementptr %seat, ptr %post, i32 0, i32 2
  %at_job = getelementptr %seat, ptr %post, i32 0, i32 3
  %job = load {{ptr, ptr, ptr}}, ptr %at_job
  %function = extractvalue {{ptr, ptr, ptr}} %job, 0
  %slots = extractvalue {{ptr, ptr, ptr}} %job, 1
  %frame = extractvalue {{ptr, ptr, ptr}} %job, 2
  br label %run
run:
  %chunk = phi i32 [%first, %begin], [%next, %ran]
  %fault = call ptr %function(ptr %slots, i32 %seat, ptr %frame, i32 %chunk)
  %is_fine = icmp eq ptr %fault, null
  br i1 %is_fine, label %ran, label %blame
blame:
  store atomic ptr %fault, ptr %at_fault monotonic, align 8
  br label %ran
ran:
  %next = add i32 %chunk, 1
  %more = icmp slt i32 %next, %last
  br i1 %more, label %run, label %end
end:
  atomicrmw add ptr %at_done, i32 %some release
  ret i1 true
none:
  ret i1 false
}}

; Looks once at the other threads' seats. Returns whether it found work.
define internal i1 @steal(ptr %board, i32 %seat, i32 %threads) nounwind {{
entry:
  %seats = mul i32 %threads, {seats}
  br label %look
look:
  %other = phi i32 [0, %entry], [%next, %on]
  %next = add i32 %other, 1
  %apart = xor i32 %other, %seat
  %is_own = icmp ult i32 %apart, {seats}
  br i1 %is_own, label %on, label %try
try:
  %post = getelementptr %seat, ptr %board, i32 %next
  %took = call i1 @take(ptr %post, i32 %seat, i32 %threads, i1 true)
  br i1 %took, label %found, label %on
on:
  %more = icmp slt i32 %next, %seats
  br i1 %more, label %look, label %none
found:
  ret i1 true
none:
  {pause}
  ret i1 false
}}

; Posts a loop, and returns when all its chunks are done. A thread's last seat is for work that it can't post.
define ptr @deal(ptr %board, i32 %seat, ptr %function, ptr %slots, ptr %frame, i32 %chunks) nounwind {{
entry:
  %inner = add i32 %seat, 1
  %depth = urem i32 %inner, {seats}
  %is_last = icmp eq i32 %depth, 0
  br i1 %is_last, label %alone, label %post_it
alone:
  %chunk = phi i32 [0, %entry], [%next, %alone]
  %own_fault = call ptr %function(ptr %slots, i32 %seat, ptr %frame, i32 %chunk)
  %next = add i32 %chunk, 1
  %is_fine = icmp eq ptr %own_fault, null
  %has_more = icmp slt i32 %next, %chunks
  %goes_on = and i1 %is_fine, %has_more
  br i1 %goes_on, label %alone, label %ended
ended:
  ret ptr %own_fault
post_it:
  %known = load atomic i32, ptr %board monotonic, align 4
  %threads = call i32 @llvm.umax(i32 %known, i32 1)
  %post = getelementptr %seat, ptr %board, i32 %inner
  %at_done = getelementptr %seat, ptr %post, i32 0, i32 1
  %at_fault = getelementptr %seat, ptr %post, i32 0, i32 2
  %at_function = getelementptr %seat, ptr %post, i32 0, i32 3
  %at_slots = getelementptr %seat, ptr %post, i32 0, i32 4
  %at_frame = getelementptr %seat, ptr %post, i32 0, i32 5
  store i32 0, ptr %at_done
  store ptr null, ptr %at_fault
  store ptr %function, ptr %at_function
  store ptr %slots, ptr %at_slots
  store ptr %frame, ptr %at_frame
  %ends = shl i32 %chunks, 16
  store atomic i32 %ends, ptr %post release, align 4
  br label %work
work:
  %took = call i1 @take(ptr %post, i32 %inner, i32 %threads, i1 false)
  br i1 %took, label %work, label %wait
wait:
  %done = load atomic i32, ptr %at_done acquire, align 4
  %is_done = icmp eq i32 %done, %chunks
  br i1 %is_done, label %end, label %meanwhile
meanwhile:
  call i1 @steal(ptr %board, i32 %inner, i32 %threads)
  br label %wait
end:
  %fault = load ptr, ptr %at_fault
  ret ptr %fault
}}

; Looks at the board so many times, or less often if it finds work. Returns whether it did.
define i32 @help(ptr %board, i32 %seat, i32 %spins) nounwind {{
entry:
  br label %look
look:
  %left = phi i32 [%spins, %entry], [%after, %look]
  %before = phi i1 [false, %entry], [%found, %look]
  %threads = load atomic i32, ptr %board monotonic, align 4
  %took = call i1 @steal(ptr %board, i32 %seat, i32 %threads)
  %found = or i1 %before, %took
  %cost = select i1 %took, i32 8, i32 1
  %after = sub i32 %left, %cost
  %more = icmp sgt i32 %after, 0
  br i1 %more, label %look, label %end
end:
  %answer = zext i1 %found to i32
  ret i32 %answer
}}
"""
_PAUSES = {"x86_64": "call void @llvm.x86.sse2.pause()", "aarch64": "call void @llvm.aarch64.hint(i32 1)"}

_running: set["Board"] = set()  # if there are more, as in a batch, the cores are theirs


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def runtime_text(triple: str) -> str:
    return _RUNTIME.format(
        seats=SEATS, pause=_PAUSES.get(triple.split("-")[0].replace("arm64", "aarch64"), "")
    )


@cache
def _runtime() -> tuple[int, int, object]:
    return function_addresses(runtime_text(host().triple), "deal", "help")


class Board:
    """Of one machine. Its helpers start as they are first wanted, and end when they have long been idle."""

    def __init__(self) -> None:
        words = np.zeros(16 * (2 + SEATS * MOST_THREADS), np.int32)
        self._words = words[-words.ctypes.data % 64 // 4 :]
        self.address = self._words.ctypes.data
        self._helpers: dict[int, threading.Thread] = {}
        self._wanted, self._threads = threading.Event(), 1
        self._resting_until, self._rest = 0.0, _WINDOW

    @contextmanager
    def helped(self, threads: int) -> Iterator[None]:
        """By one fewer than so many, for as long as the machine has cores for them."""
        _running.add(self)
        try:
            if threads > 1:
                self._enlist(min(threads, MOST_THREADS))
            yield
        finally:
            _running.discard(self)
            self._wanted.clear()

    def _enlist(self, threads: int) -> None:
        self._threads, self._words[2:4].view(np.uint64)[0] = threads, _runtime()[0]
        self._wanted.set()
        for number in range(1, threads):
            if number not in self._helpers or not self._helpers[number].is_alive():
                self._helpers[number] = threading.Thread(target=self._help, args=[number], daemon=True)
                self._helpers[number].start()

    def _help(self, number: int) -> None:
        work = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, *[ctypes.c_int32] * 2)(_runtime()[1])
        while self._wanted.wait(_LONGEST_REST):
            time.sleep(max(self._resting_until - time.perf_counter(), 0))
            began, used, found = time.perf_counter(), time.process_time(), 0
            self._words[0] = self._threads
            while self._wanted.is_set() and len(_running) == 1 and time.perf_counter() < began + _WINDOW:
                found |= work(self.address, SEATS * number, _SPINS)
            if number == 1 and self._wanted.is_set():
                cores = (time.process_time() - used) / (time.perf_counter() - began)
                self._judge(bool(found), len(_running) == 1 and cores > self._threads - 1 + _SPARE)

    def _judge(self, is_of_use: bool, has_cores: bool) -> None:
        """A thread that loses its core holds up all the others, so on a busy machine one is the faster."""
        if is_of_use and has_cores:
            self._rest = max(self._rest / 2, _WINDOW)
        else:
            self._words[0], self._resting_until = 1, time.perf_counter() + self._rest
            self._rest = min(2 * self._rest, _LONGEST_REST if is_of_use else 10 * _WINDOW)
