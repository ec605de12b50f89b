.PHONY: fuzz-pgoutput

fuzz: fuzz-pgoutput

# Its few sources need no library of ours, so they are built at once.
fuzz-pgoutput:
	@deploy/deps.sh build fuzz
	@mkdir -p build/fuzz/pgoutput-corpus
	@printf 'U\0\0\0\1O\0\2ut\0\0\0\0041.50N\0\2nt\0\0\0\014{{"a",NULL}}' >build/fuzz/pgoutput-corpus/update
	@printf 'R\0\0\0\1s\0t\0d\0\1\1c\0\0\0\0\027\0\0\0\0' >build/fuzz/pgoutput-corpus/relation
	@printf '0044-03-15 01:02:03+00 BC' >build/fuzz/pgoutput-corpus/time
	clang -std=c11 -O1 -g $(INCLUDES) $(WARNINGS) -fsanitize=fuzzer $(ASAN) -o build/fuzz/pgoutput tests/fuzz/pgoutput.c \
		service/capture/pgoutput.c service/capture/cell.c $(addprefix service/base/,buffer.c error.c memory.c text.c) $(LIBS)
	build/fuzz/pgoutput -max_total_time=$(FUZZ_SECONDS) -max_len=256 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=build/fuzz/ build/fuzz/pgoutput-corpus
