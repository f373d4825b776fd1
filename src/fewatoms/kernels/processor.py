"""The processor that Numba compiles for, and what it can do."""

from dataclasses import dataclass
from functools import cached_property

from llvmlite import binding
from numba import config

_SUM_OF_PRODUCTS = """
define i32 @dot(<16 x i8> %a) {
  %wide = sext <16 x i8> %a to <16 x i32>
  %products = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)"""


@dataclass(frozen=True)
class Processor:
    """In LLVM's names."""

    triple: str
    name: str
    features: str

    def has(self, *features: str) -> bool:
        """Whether it has any of them."""
        return any(f"+{feature}" in self.features.split(",") for feature in features)

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        return 32 if self.is_arm or self.has("avx512f") else 16

    @cached_property
    def has_arm_dot_product(self) -> bool:
        """LLVM leaves it out of a host's features, but knows it from the processor's name."""
        return self.is_arm and "sdot" in self.assembly(_SUM_OF_PRODUCTS)

    def assembly(self, module: str) -> str:
        target = binding.Target.from_triple(self.triple)
        machine = target.create_target_machine(self.name, self.features)
        return str(machine.emit_assembly(binding.parse_assembly(module)))


def _host_features() -> str:
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on some systems
        return ""
    if not config.ENABLE_AVX:  # type: ignore[attr-defined]
        features.update({name: False for name in features if name.startswith("avx")})
    return str(features.flatten())


def _host() -> Processor:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    name, features = config.CPU_NAME, config.CPU_FEATURES  # type: ignore[attr-defined]
    return Processor(
        binding.get_process_triple(),
        binding.get_host_cpu_name() if name is None else name,
        _host_features() if features is None else features,
    )


HOST = _host()
