from jobmeter._native.sampler import labels, labels_of, parse_pbs_records

__all__ = ["labels", "labels_of", "parse_pbs_records"]
