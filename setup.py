"""Builds the kernel's Cython extensions. Everything else about the package is in pyproject.toml."""

import os
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError, PlatformError

KERNEL = Path("engine/fourfold/engines/kernel")


class BuildKernel(build_ext):
    """Builds every extension, or none where C cannot be compiled: Fourfold then counts with Polars."""

    def run(self) -> None:
        # Here, and not on import, so that an sdist lists the Cython sources and no generated C.
        translated = cythonize(self.extensions, build_dir="build/cython", include_path=["engine"], language_level=3)
        for extension, translation in zip(self.extensions, translated, strict=True):
            extension.sources = translation.sources
            # No -march, so that a wheel runs on any machine.
            extension.extra_compile_args += ["-O1"] if self.debug else ["-O3", "-g0"]
            # These let loops with sums or conditions be vectorized where a pragma asks for it. They need no OpenMP.
            extension.extra_compile_args += ["-fopenmp-simd", "-fno-trapping-math"]
        inplace = self.inplace
        try:
            super().run()
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            if os.environ.get("FOURFOLD_REQUIRE_KERNEL"):
                raise
            self.warn(f"Fourfold will have no compiled kernel, and will be slower on large logs: {error}")
            self.discard_extensions(inplace)

    def discard_extensions(self, inplace: bool) -> None:
        """Leave no part of the kernel behind, from this build or an earlier one."""
        for folder in [self.build_lib, "engine"] if inplace else [self.build_lib]:
            for extension in self.extensions:
                Path(folder, self.get_ext_filename(extension.name)).unlink(missing_ok=True)
        self.extensions = []


def make_extension(source: Path) -> Extension:
    return Extension(
        f"fourfold.engines.kernel.{source.stem}",
        [source.as_posix()],
        depends=[header.as_posix() for header in KERNEL.glob("*.h")],
        include_dirs=[np.get_include(), KERNEL.as_posix()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        libraries=["m"] if os.name == "posix" else [],
    )


setup(
    ext_modules=[make_extension(source) for source in sorted(KERNEL.glob("*.pyx"))],
    cmdclass={"build_ext": BuildKernel},
)
