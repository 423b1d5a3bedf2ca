/* SPDX-License-Identifier: GPL-2.0 */
/* Found only on a kernel that has no such header, and so no indirect branch tracking. */
#define ENDBR_INSN_SIZE 0
