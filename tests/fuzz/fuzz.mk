.PHONY: fuzz

# For example: make fuzz FUZZ='--seconds 60 c/render'
fuzz: dev
	scripts/need clang
	clang -fsanitize=fuzzer -xc /dev/null -o /dev/null -Wl,--unresolved-symbols=ignore-all || scripts/need libFuzzer=libclang-rt-dev
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.fuzz $(FUZZ)
