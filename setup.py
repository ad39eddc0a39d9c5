from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

core = Extension(
    "jobmeter._native.sampler",
    sources=[
        "src/jobmeter/_native/sampler.pyx",
        "csrc/launcher/privilege.c",
        *sorted(glob("csrc/[spt]*/*.c")),
    ],
    depends=sorted(glob("csrc/*/*.h")),
    include_dirs=["csrc"],
    define_macros=[("Py_LIMITED_API", "0x030A0000")],
    extra_compile_args=["-std=c11", "-O2", "-g0", "-fvisibility=hidden", "-flto"],
    extra_link_args=["-O2", "-flto", "-pthread"],
    py_limited_api=True,
)

setup(
    ext_modules=cythonize([core], build_dir="build/cython", language_level=3),
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
