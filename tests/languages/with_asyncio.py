"""Two ranks use the library by ctypes, with asyncio asleep on the loop's descriptor."""
import asyncio
import ctypes
import errno
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p

EXACT = 2**64 - 1


class Future(ctypes.Structure):
    _fields_ = [("status", c_int32), ("peer", c_int32), ("tag", c_uint64), ("length", c_size_t),
                ("opaque", c_uint64 * 29)]


F = POINTER(Future)
Callback = ctypes.CFUNCTYPE(None, F, c_void_p)
leat = ctypes.CDLL("libleat.so.0")
for name, (result, *arguments) in {
    "init": (c_int, POINTER(c_void_p), c_void_p),
    "finalize": (c_int, c_void_p),
    "rank": (c_int, c_void_p),
    "get_loop": (c_void_p, c_void_p, c_int),
    "last_error": (c_char_p,),
    "poll": (c_int, c_void_p, c_int),
    "arm": (c_int, c_void_p),
    "loop_fd": (c_int, c_void_p),
    "prep_send": (F, F, c_int, c_uint64, c_void_p, c_size_t),
    "prep_recv": (F, F, c_int, c_uint64, c_uint64, c_void_p, c_size_t),
    "then": (F, F, Callback, c_void_p),
    "with_timeout": (F, F, c_int64),
    "submit": (F, c_void_p, F),
    "cancel": (c_int, F),
}.items():
    function = getattr(leat, "leat_" + name)
    function.restype, function.argtypes = result, arguments


def check(status):
    if status < 0:
        raise OSError(-status, leat.leat_last_error().decode())
    return status


class Driver:
    """Polls a Leat loop only when its descriptor is readable, or arming says that it has work."""

    def __init__(self, loop):
        self.loop, self.polls = loop, 0
        self.pending = {}  # by address; keeps each future and its buffer from being collected
        self.callback = Callback(self.on_complete)
        self.events = asyncio.get_running_loop()
        self.events.add_reader(check(leat.leat_loop_fd(loop)), self.turn)
        self.next_turn = self.events.call_soon(self.turn)

    def close(self):
        self.events.remove_reader(leat.leat_loop_fd(self.loop))
        self.next_turn.cancel()

    def turn(self):
        self.next_turn.cancel()
        self.polls += 1
        check(leat.leat_poll(self.loop, 0))
        if leat.leat_arm(self.loop) == -errno.EAGAIN:
            self.next_turn = self.events.call_soon(self.turn)

    def on_complete(self, pointer, _):
        future, _, done = self.pending.pop(ctypes.addressof(pointer.contents))
        if done.cancelled():
            return
        if future.status < 0:
            done.set_exception(OSError(-future.status, leat.leat_last_error().decode()))
        else:
            done.set_result(future.length)

    async def perform(self, future, buffer):
        done = self.events.create_future()
        self.pending[ctypes.addressof(future)] = future, buffer, done
        leat.leat_submit(self.loop, leat.leat_then(future, self.callback, None))
        try:
            return await done
        except asyncio.CancelledError:
            leat.leat_cancel(future)
            raise

    async def send(self, peer, tag, data):
        future = Future()
        leat.leat_prep_send(future, peer, tag, data, len(data))
        await self.perform(future, data)

    async def recv(self, peer, tag, capacity, timeout=2**63 - 1):
        future, buffer = Future(), ctypes.create_string_buffer(capacity)
        leat.leat_prep_recv(future, peer, tag, EXACT, buffer, capacity)
        length = await self.perform(leat.leat_with_timeout(future, timeout).contents, buffer)
        return buffer.raw[:length]


def expect(holds, what):
    if not holds:
        raise AssertionError(what)


async def exchange_many_at_once(driver, rank, other):
    def text(sender, tag):
        return bytes([sender, tag]) * 2**tag

    tags = range(20)
    heard = await asyncio.gather(*(driver.recv(other, tag, 2 << tag) for tag in reversed(tags)),
                                 *(driver.send(other, tag, text(rank, tag)) for tag in tags))
    expect(heard[:len(tags)] == [text(other, tag) for tag in reversed(tags)], "the messages")


async def sleep_until_a_late_message(driver, rank, other):
    before = driver.polls
    if rank == 0:
        await asyncio.sleep(0.2)
        await driver.send(other, 100, b"late")
    else:
        expect(await driver.recv(other, 100, 4) == b"late", "the late message")
    expect(driver.polls - before < 50, f"{driver.polls - before} polls while there was no work")


async def time_out_in_either_library(driver, other):
    for wait, error in ((driver.recv(other, 101, 1, timeout=10**7), TimeoutError),
                        (asyncio.wait_for(driver.recv(other, 101, 1), 0.01), asyncio.TimeoutError)):
        (outcome,) = await asyncio.gather(wait, return_exceptions=True)
        expect(isinstance(outcome, error), f"{outcome!r} in place of a timeout")


async def main():
    world = c_void_p()
    check(leat.leat_init(world, None))
    rank = leat.leat_rank(world)
    driver = Driver(leat.leat_get_loop(world, 0))

    await exchange_many_at_once(driver, rank, 1 - rank)
    await time_out_in_either_library(driver, 1 - rank)
    await sleep_until_a_late_message(driver, rank, 1 - rank)
    expect(not driver.pending, "a cancelled future is still pending")
    driver.close()
    check(leat.leat_finalize(world))
    print("passed")


asyncio.run(main())
