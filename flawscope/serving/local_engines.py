"""The engines that a step runs in its own process."""

import time

from flawscope.models.networks import Network
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.target import Target

IDLE_SECONDS = 60  # After a swap, old engines go once no request has used any of them for this long.


class LocalEngines:
    def __init__(self) -> None:
        self._engines: dict[Target, dict[Network, Engine]] = {}
        self._used_at: dict[Target, float] = {}

    def get(self, target: Target, network: Network) -> Engine:
        self._used_at[target] = now = time.monotonic()
        self._engines = {each: held for each, held in self._engines.items() if now - self._used_at[each] < IDLE_SECONDS}
        held = self._engines.setdefault(target, {})
        if network not in held:
            held[network] = target.engine(network)
        return held[network]
