from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Each module of jobmeter._native, and its sources in csrc/.
MODULES = {
    "sampler": ["sampler/*.c", "text/parse.c", "launcher/privilege.c"],
    "procfs": ["proc/*.c", "text/parse.c"],
    "text": ["text/labels.c", "text/pbs_records.c"],
    "replies": ["text/replies.c", "text/timestamps.c"],
}
INNER_LOOPS_IN_CYTHON = {"text", "replies"}
C_FLAGS = ["-std=c11", "-g0", "-fvisibility=hidden", "-flto"]


class BuildExtensions(build_ext):
    """Compiles csrc/ apart, for speed, so that Cython's larger output can be compiled for size."""

    def build_extension(self, extension: Extension) -> None:
        extension.extra_objects = self.compiler.compile(
            [path for path in extension.depends if path.endswith(".c")],
            output_dir=self.build_temp,
            include_dirs=extension.include_dirs,
            extra_postargs=[*C_FLAGS, "-O2"],
        )
        super().build_extension(extension)


def extension(name: str, patterns: list[str]) -> Extension:
    return Extension(
        f"jobmeter._native.{name}",
        sources=[f"src/jobmeter/_native/{name}.pyx"],
        depends=sorted(path for each in (*patterns, "*/*.h") for path in glob(f"csrc/{each}")),
        include_dirs=["csrc"],
        define_macros=[("Py_LIMITED_API", "0x030A0000")],
        extra_compile_args=[*C_FLAGS, "-O2" if name in INNER_LOOPS_IN_CYTHON else "-Os"],
        extra_link_args=["-O2", "-flto", "-pthread"],
        py_limited_api=True,
    )


setup(
    ext_modules=cythonize(
        [extension(name, patterns) for name, patterns in MODULES.items()],
        build_dir="build/cython",
        compiler_directives={"language_level": 3, "auto_pickle": False, "binding": False},
    ),
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
