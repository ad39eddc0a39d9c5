from jobmeter._native.sampler import RowMaker

__all__ = ["RowMaker"]
