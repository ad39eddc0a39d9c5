.PHONY: check-gpu

check-gpu: dev
	$(BIN)/python -m tests.collectors.gpu.hardware
