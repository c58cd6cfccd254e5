"""Find a running backend, or start one that ends with this process."""

import os
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from pathlib import Path

from ..shared.access import Key, is_local, user_key_file
from ..shared.errors import TransferError
from ..shared.wire import DEFAULT_ADDRESS, PROBE_SECONDS, Message
from .client import GREETING, Client
from .own import OwnBackend
from .settings import Settings

Connecting = Generator[str | None, None, Client]


class Connector:
    """Keeps the backend that it started, so that the next transfer finds the model and its fits in memory."""

    def __init__(self) -> None:
        self.own: OwnBackend | None = None
        self._greeting: Message | None = None
        self._used: Settings | None = None
        # The add-on puts its preferences here, and Blender's rule on going online.
        self.preferences: Callable[[], Settings] = Settings
        self.check_online: Callable[[], None] = lambda: None

    @property
    def settings(self) -> Settings:
        return self.preferences().with_environment()

    @property
    def greeting(self) -> Message | None:
        """The backend's reply to `hello` and its `address`, unless it has been lost or another chosen since."""
        return self._greeting if self._used == self.settings and (not self.own or self.own.running) else None

    def connect(self) -> Connecting:
        """Yield until a backend has answered the handshake."""
        settings = self.settings
        if settings != self._used or (self.own and not self.own.running):
            self.stop()
        self._used = settings
        if settings.address:
            if not is_local(settings.address):
                self.check_online()
                if not settings.key:  # Nothing else shows who is at the other end.
                    raise TransferError(f"{settings.address} is on another machine, so it needs a key file")
            key = Key.read(Path(settings.key)) if settings.key else None
            return (yield from self._greeted(Client(settings.address, key=key, when_lost=self.stop)))
        if self.own and self.greeting:
            with suppress(TransferError):  # It froze while nobody was waiting for it.
                return (yield from self._greeted((yield from self.own.client())))
            self.stop()
        elif not (self.own or settings.models or "DILO_ADDRESS" in os.environ) and user_key_file().exists():
            with suppress(TransferError, OSError):  # Whatever holds the default port lacks the user's key.
                return (yield from self._greeted(Client(DEFAULT_ADDRESS, PROBE_SECONDS)))
            self.stop()
        self.own = self.own or OwnBackend(settings)
        return (yield from self._greeted((yield from self.own.client())))

    def check(self) -> None:
        """Report the death of our own backend at once, also while no reply is awaited."""
        if self.own:
            self.own.check()

    def stop(self) -> None:
        if self.own:
            self.own.stop()
        self.own = self._greeting = None

    def _greeted(self, client: Client) -> Connecting:
        with ExitStack() as unless_greeted:
            unless_greeted.callback(client.close)
            greeting = yield from client.wait(GREETING)
            unless_greeted.pop_all()
        self._greeting = greeting | {"address": client.address}
        return client


connector = Connector()
