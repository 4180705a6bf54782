"""The round that a method is in, kept in its checkpoints."""


class InRounds:
    """List it before the method's other base. The number is no buffer, so no GPU is waited for."""

    _round = -1

    def get_extra_state(self) -> int:
        return self._round

    def set_extra_state(self, state: int) -> None:
        self._round = state
