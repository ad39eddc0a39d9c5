"""The Cython modules over csrc/."""
