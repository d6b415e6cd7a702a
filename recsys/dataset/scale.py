"""What counts as a like."""

from dataclasses import dataclass

LIKE_SHARE = 0.8


@dataclass(frozen=True)
class Scale:
    top: float
    like_threshold: float

    @classmethod
    def of(cls, top: float, like_threshold: float | None = None) -> "Scale":
        return cls(top, round(LIKE_SHARE * top, 9) if like_threshold is None else like_threshold)

    @property
    def cooling(self) -> float:
        """How far below the threshold a rating has no warmth left: half the way to one star."""
        return max((self.like_threshold - self.top / 5) / 2, 1e-3 * self.top)

    def __str__(self) -> str:
        return f"ratings go up to {self.top:g}, and a like is {self.like_threshold:g} or more"
