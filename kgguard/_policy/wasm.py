"""Runs a module from `opa build -t wasm` on wasmtime, within limits of time and memory.

The calling convention is OPA's ABI 1.2: https://www.openpolicyagent.org/docs/wasm.
"""

import json
import math
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import wasmtime

from kgguard._policy import code_cache, conformance
from kgguard._policy.faults import UNDEFINED, VALUE_BYTES, EvaluationError, LimitExceeded

MEMORY_BYTES = 128 * 2**20
# An instance never gives memory back, so one that has grown past this is not used again.
_REUSABLE_BYTES = 4 * 2**20
_PAGE_BYTES = 2**16
_TICK_SECONDS = 0.05
_SECONDS_TO_START = 5
_MOST_OPERANDS = 4


class _LeftAtExit:
    """wasmtime's own finaliser prints a traceback if it runs while Python is shutting down."""

    close: Callable[[], None]

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.close()


class _Engine(_LeftAtExit, wasmtime.Engine): ...


class _Linker(_LeftAtExit, wasmtime.Linker): ...


class _Module(_LeftAtExit, wasmtime.Module): ...


class _Store(_LeftAtExit, wasmtime.Store): ...


def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.epoch_interruption = True
    # By default each instance reserves 4 GiB of address space, which fails under `ulimit -v`.
    config.memory_reservation = MEMORY_BYTES
    config.memory_reservation_for_growth = 0
    config.memory_guard_size = 0
    # kgguard is also a library, so it leaves the program no signal handlers or thread pool.
    config.signals_based_traps = False
    config.parallel_compilation = False
    return _Engine(config)


class _Ticker:
    """Advances the engine's epoch, for as long as some evaluation's deadline lies ahead."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owed = 0
        self._thread: threading.Thread | None = None

    def set_deadline(self, store: wasmtime.Store, seconds: float) -> None:
        # One more, since the first tick may come at once.
        ticks = math.ceil(seconds / _TICK_SECONDS) + 1
        with self._lock:
            store.set_epoch_deadline(ticks)
            self._owed = max(self._owed, ticks)
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="rego-timer", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                _ENGINE.increment_epoch()
                self._owed -= 1
                if self._owed <= 0:
                    self._thread = None
                    return


class _Instance:
    """One thread uses it at a time."""

    def __init__(self, module: wasmtime.Module, module_bytes: int) -> None:
        self.store = store = _Store(_ENGINE)
        store.set_limits(memory_size=MEMORY_BYTES)
        self.fault: EvaluationError | None = None
        imports: list[Any] = []
        for each in module.imports:
            if isinstance(each.type, wasmtime.MemoryType):
                self._memory = wasmtime.Memory(store, each.type)
                # The size that OPA asks for leaves out its table of rules, which may then not fit.
                self._memory.grow(store, math.ceil(module_bytes / _PAGE_BYTES))
                imports.append(self._memory)
            else:
                imports.append(_LINKER.get(store, each.module, each.name or ""))
        self.begin(_SECONDS_TO_START)
        self._exports = wasmtime.Instance(store, module, imports).exports(store)
        self.entrypoints: dict[str, int] = self._table("entrypoints")
        self.builtins = {number: name for name, number in self._table("builtins").items()}
        self._data = self._parse("{}")
        self._heap = self._call("opa_heap_ptr_get")

    @property
    def size(self) -> int:
        return self._memory.data_len(self.store)

    def begin(self, timeout: float) -> None:
        _RUNNING.instance = self
        _TICKER.set_deadline(self.store, timeout)

    def evaluate(self, entrypoint: str, given: bytes) -> Any:
        end = self._heap + len(given)
        if end > self.size:
            self._memory.grow(self.store, math.ceil((end - self.size) / _PAGE_BYTES))
        self._memory.write(self.store, given, self._heap)
        number, as_json = self.entrypoints[entrypoint], 0
        address = self._call(
            "opa_eval", 0, number, self._data, self._heap, len(given), end, as_json
        )
        if self.fault:
            raise self.fault
        results = json.loads(self._text(address), strict=False)
        return results[0]["result"] if results else UNDEFINED

    def abort(self, address: int) -> None:
        message = self._text(address)
        if message.startswith("opa_malloc"):
            raise LimitExceeded("it needs too much memory")
        raise EvaluationError(message)

    def builtin(self, number: int, _context: int, *addresses: int) -> int:
        """Returns the result's address, or 0 where it is undefined."""
        # Imported late, since the default policy needs none.
        from kgguard._policy import builtins

        operands = [self._text(self._call("opa_value_dump", each)) for each in addresses]
        result = builtins.call(
            conformance.REDIRECTED.get(number) or self.builtins[number], operands
        )
        return 0 if result is None else self._parse(result)

    def _call(self, name: str, *arguments: int) -> int:
        function = self._exports[name]
        assert isinstance(function, wasmtime.Func)
        return int(function(self.store, *arguments))

    def _table(self, name: str) -> dict[str, int]:
        return dict(json.loads(self._text(self._call("opa_json_dump", self._call(name)))))

    def _parse(self, text: str) -> int:
        data = text.encode(errors="replace")
        address = self._call("opa_malloc", len(data))
        self._memory.write(self.store, data, address)
        return self._call("opa_value_parse", address, len(data))

    def _text(self, address: int) -> str:
        for length in (2**8, 2**14, VALUE_BYTES):
            data = self._memory.read(self.store, address, min(address + length, self.size))
            if (end := data.find(0)) >= 0:
                return data[:end].decode(errors="replace")
        raise LimitExceeded("it makes a value of over 1 MiB")


def _host(method: Callable[..., int | None]) -> Callable[..., int | None]:
    """wasmtime passes exceptions through one global, so each instance keeps its own as well."""

    def call(*arguments: int) -> int | None:
        instance: _Instance = _RUNNING.instance
        try:
            return method(instance, *arguments)
        except EvaluationError as error:
            instance.fault = instance.fault or error
            raise

    return call


def _linker() -> wasmtime.Linker:
    """A module can reach nothing but these functions."""
    linker, i32 = _Linker(_ENGINE), wasmtime.ValType.i32
    linker.define_func("env", "opa_abort", wasmtime.FuncType([i32()], []), _host(_Instance.abort))
    for operands in range(_MOST_OPERANDS + 1):
        signature = wasmtime.FuncType([i32() for _ in range(2 + operands)], [i32()])
        linker.define_func("env", f"opa_builtin{operands}", signature, _host(_Instance.builtin))
    return linker


_ENGINE = _engine()
_LINKER = _linker()
_TICKER = _Ticker()
_RUNNING = threading.local()


def _compile(signed: bytes, cache: Path | None) -> wasmtime.Module:
    wasm = conformance.corrected(signed)
    if cache and (code := code_cache.read(cache, wasm)):
        # wasmtime refuses code that is for another processor, or from another version.
        with suppress(wasmtime.WasmtimeError):
            return _Module.deserialize(_ENGINE, code)
    module = _Module(_ENGINE, wasm)
    if cache:
        code_cache.write(cache, wasm, bytes(module.serialize()))
    return module


class Program:
    """A module, for any number of threads. Its methods raise only `EvaluationError`."""

    def __init__(self, wasm: bytes) -> None:
        self._wasm = wasm
        self._module: wasmtime.Module | None = None
        self._idle: list[_Instance] = []
        self._lock = threading.Lock()

    def _take(self, cache: Path | None) -> _Instance:
        with self._lock:
            try:
                self._module = self._module or _compile(self._wasm, cache)
                return self._idle.pop() if self._idle else _Instance(self._module, len(self._wasm))
            except Exception as error:
                raise EvaluationError("it is not a module that this release can run") from error

    def host_builtins(self) -> frozenset[str]:
        """The built-ins that the module leaves to its host."""
        instance = self._take(None)
        self._idle.append(instance)
        return frozenset(instance.builtins.values())

    def evaluate(
        self, entrypoint: str, input_json: str, timeout: float, cache: Path | None = None
    ) -> Any:
        """The rule's value, or `UNDEFINED`."""
        instance, deadline = self._take(cache), time.monotonic() + timeout
        instance.begin(timeout)
        try:
            value = instance.evaluate(entrypoint, input_json.encode())
        except Exception as error:
            # An exception's traceback would keep the memory until the next garbage collection.
            instance.store.close()
            if instance.fault:
                raise instance.fault from None
            if time.monotonic() >= deadline:
                raise LimitExceeded("it takes too long") from None
            raise EvaluationError("it failed") from error
        finally:
            _RUNNING.instance = None
        if instance.size <= _REUSABLE_BYTES:
            self._idle.append(instance)
        else:
            instance.store.close()
        return value
