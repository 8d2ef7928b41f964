"""The `[weather]` table: which of the farm's topics carry which reading."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from leafscout.core.settings import Positive, Settings


def _one_topic(topic: str) -> str:
    if not topic or not topic.isprintable() or set(topic) & set("+#"):
        raise ValueError('name one topic, such as "greenhouse/humidity", without + or #')
    return topic


Topic = Annotated[str, AfterValidator(_one_topic)]
Key = Annotated[str, BeforeValidator(lambda key: str(key) if type(key) is int else key)]


class Sensor(Settings):
    """One reading. A bare string stands for its topic."""

    topic: Topic
    key: Key | None = None
    """The field of a JSON message, with dots for nested ones and numbers for lists. Default: its own name."""
    time_key: Key | None = None
    """The field that says when the reading was taken. Common names are known without it."""
    valid_s: Positive = 5400
    """How long a reading stands when no other follows."""

    @model_validator(mode="before")
    @classmethod
    def _topic_alone(cls, fields: Any) -> Any:
        return {"topic": fields} if isinstance(fields, str) else fields


class Thermometer(Sensor):
    """The air's temperature."""

    unit: Annotated[Literal["C", "F"], BeforeValidator(lambda unit: str(unit).lstrip("°").upper())] = "C"


class WetnessSensor(Sensor):
    """Whether the leaves are wet."""

    wet_from: float | None = None
    """For a sensor with a scale: the value from which a leaf is wet."""


class Sensors(Settings):
    """The sensors of the whole device, or of one zone."""

    temperature: Thermometer | None = None
    humidity: Sensor | None = None
    leaf_wetness: WetnessSensor | None = None
    others: dict[str, Sensor] = Field(default_factory=dict)
    """Readings that only ride along with a finding."""
    sprayed_topic: Topic | None = None
    """A message here starts the TOMCAST sum again."""

    @model_validator(mode="after")
    def _named_apart(self) -> "Sensors":
        if taken := sorted(self.others.keys() & {"temperature", "humidity", "leaf_wetness"}):
            raise ValueError(f"{taken[0]} belongs in [weather]: move it, or rename it in [weather.others]")
        return self

    @property
    def sensors(self) -> dict[str, Sensor]:
        """Every sensor that is set, by name."""
        own = {"temperature": self.temperature, "humidity": self.humidity, "leaf_wetness": self.leaf_wetness}
        return {name: sensor for name, sensor in own.items() if sensor} | self.others


class WeatherSettings(Sensors):
    """The sensors, and the grower's thresholds."""

    zones: dict[str, Sensors] = Field(default_factory=dict)
    tomcast_threshold: Annotated[int, Field(ge=1, le=60)] = 20
    leaf_mold_hours: Annotated[float, Field(gt=0, le=24)] = 6

    @model_validator(mode="after")
    def _has_sensors(self) -> "WeatherSettings":
        if not all(self.of_zone(zone).sensors for zone in self.zones or [None]):
            raise ValueError('name at least one sensor, such as humidity = "greenhouse/humidity"')
        return self

    def of_zone(self, zone: str | None) -> "WeatherSettings":
        """Return a zone's own sensors, with the device's for what it lacks."""
        if zone not in self.zones or zone is None:
            return self
        own = {name: value for name, value in self.zones[zone] if value}
        return self.model_copy(update=own | {"others": self.others | self.zones[zone].others})
