# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Read by the prompt of 'make shell RIG=softroce', once, as its PROMPT_COMMAND.

unset PROMPT_COMMAND
# shellcheck source=tools/rigs/softroce.sh
. tools/rigs/softroce.sh
PS1='guest# '

echo "Setting up two functions and a peer on the Soft-RoCE switch..."
softroce up && cat <<'TEXT'

The C code serves mlx4_0 until you load the module. Try:

  insmod $MODULES/mlx4_cm_pv.ko debug=1
  serve peer rping -s -a peer -C 1
  on vf1 rping -c -a peer -C 1 -v
  softroce log
  cat /sys/kernel/debug/mlx4_cm_pv/entries
  dmesg | tail

'softroce help' lists the rest, and 'exit' powers off.

TEXT
