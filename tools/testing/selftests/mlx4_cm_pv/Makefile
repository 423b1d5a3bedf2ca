# SPDX-License-Identifier: GPL-2.0
# For a kernel tree's kselftest framework; the project's 'make test' needs none.

TEST_PROGS := $(wildcard test_*.sh)
TEST_FILES := $(filter-out $(TEST_PROGS),$(wildcard *.sh)) settings

include ../lib.mk
