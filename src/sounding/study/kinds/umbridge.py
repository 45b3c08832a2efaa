"""kind = "umbridge": a model behind a UM-Bridge server."""

from typing import Any, Literal

from pydantic import Field

from sounding.ensemble.umbridge import UMBridge
from sounding.study.kinds.simulated import SimulatorStudy
from sounding.study.schema import Section


class UMBridgeModel(Section):
    kind: Literal["umbridge"]
    url: str
    name: str | None = None
    outputs: tuple[str, ...] = ()
    config: dict[str, Any] = Field(default_factory=dict)
    version: str = ""


class UMBridgeStudy(SimulatorStudy):
    model: UMBridgeModel

    def simulator(self) -> UMBridge:
        return UMBridge(**self.model.model_dump(exclude={"kind"}), inputs=list(self.parameters))
