"""The choices that a user may make about an emulator. None is needed."""

from dataclasses import dataclass
from itertools import product

from sounding.emulators.kernels import FORMS, Kernel
from sounding.emulators.kriging import TRENDS
from sounding.emulators.shapes import SHAPES, PowerExponential, Shape
from sounding.errors import InputError, suggest

_CONTENDERS = [
    ("product", "gaussian"),
    ("product", "matern52"),
    ("product", "matern32"),
    ("product", "exponential"),
    ("radial", "gaussian"),
    ("radial", "matern52"),
    ("radial", "matern32"),
]
_PLAIN = ("product", "radial")
_CHOICES = {
    "kernel": ["auto", *SHAPES],
    "form": ["auto", *_PLAIN],
    "trend": list(TRENDS),
    "method": ["quick", "mcmc", "bayes-linear"],
}


@dataclass(frozen=True)
class Settings:
    """`nugget` is the noise's variance over the process's; left out, it is estimated."""

    kernel: str = "auto"
    form: str = "auto"
    power: float | None = None
    trend: str = "constant"
    nugget: float | None = None
    warp: bool = True
    method: str = "quick"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in choices:
                raise InputError(f"unknown {name} '{given}'", suggest(str(given), choices))
        if self.power is not None and not (
            self.kernel == "power-exponential" and 0 < self.power <= 2
        ):
            remedy = 'Give one above 0 and at most 2, with kernel = "power-exponential"'
            raise InputError(f"cannot use a power of {self.power}", remedy)
        if self.nugget is not None and not 0 <= self.nugget < 1e6:
            raise InputError(f"{self.nugget} is not a nugget", "Give 0 or more, or leave it out")

    def shape(self, kernel: str) -> Shape:
        return PowerExponential(self.power) if self.power else SHAPES[kernel]

    def contenders(self) -> list[tuple[str, str]]:
        """The forms and kernels that the evidence chooses between."""
        pairs = _CONTENDERS if self.kernel == "auto" else product(_PLAIN, [self.kernel])
        return [pair for pair in pairs if self.form in ("auto", pair[0])]

    def names_of(self, kernel: Kernel) -> tuple[str, str]:
        """The form and the kernel that made this one."""
        form = next(name for name, form in FORMS.items() if type(kernel) is form)
        return form, next(
            k for k in (self.kernel, *SHAPES) if k in SHAPES and self.shape(k) == kernel.shape
        )
