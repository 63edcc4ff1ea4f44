"""The NPUs that the model knows, by what tells their command streams apart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Configuration:
    name: str
    cores: int
    shram_kib: int
    """For each core."""
    micro_block: int
    """The output channels whose weights are interleaved."""
    address_bits: int
    transfers_in_flight: int

    @property
    def has_strided_dma(self) -> bool:
        return self.address_bits > 32

    @property
    def keeps_tables(self) -> bool:
        """Whether the tables have banks of their own. If not, any operation without a table uses them."""
        return self.shram_kib > 16


CONFIGURATIONS = {
    configuration.name: configuration
    for configuration in (
        Configuration("ethos-u55-32", 1, 16, 4, 32, 1),
        Configuration("ethos-u55-64", 1, 16, 8, 32, 1),
        Configuration("ethos-u55-128", 1, 24, 8, 32, 1),
        Configuration("ethos-u55-256", 1, 48, 8, 32, 1),
        Configuration("ethos-u65-256", 1, 48, 8, 40, 2),
        Configuration("ethos-u65-512", 2, 48, 8, 40, 2),
    )
}
