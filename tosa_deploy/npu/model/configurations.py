"""The NPUs that the model knows, by what tells their command streams apart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Configuration:
    family: str
    macs: int
    cores: int = 1
    """For the U85, its weight decoders."""
    shram_kib: int = 0
    """For each core. The U85 has no SHRAM, but a memory just for tables."""

    @property
    def name(self) -> str:
        return f"ethos-{self.family}-{self.macs}"

    @property
    def address_bits(self) -> int:
        return 32 if self.family == "u55" else 40

    @property
    def transfers_in_flight(self) -> int:
        return {"u55": 1, "u65": 2, "u85": 4}[self.family]

    @property
    def keeps_tables(self) -> bool:
        """Whether the tables have banks of their own. If not, any operation without a table uses them."""
        return self.shram_kib != 16


CONFIGURATIONS = {
    configuration.name: configuration
    for configuration in (
        Configuration("u55", 32, shram_kib=16),
        Configuration("u55", 64, shram_kib=16),
        Configuration("u55", 128, shram_kib=24),
        Configuration("u55", 256, shram_kib=48),
        Configuration("u65", 256, shram_kib=48),
        Configuration("u65", 512, cores=2, shram_kib=48),
        Configuration("u85", 128),
        Configuration("u85", 256),
        Configuration("u85", 512, cores=2),
        Configuration("u85", 1024, cores=4),
        Configuration("u85", 2048, cores=4),
    )
}
