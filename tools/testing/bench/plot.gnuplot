# SPDX-License-Identifier: GPL-2.0
# gnuplot -c plot.gnuplot FIGURES SVG

set terminal svg size 860,440 font "sans,13" background "white"
set output ARG2
set datafile separator tab
set title "Instructions for a connection's life"
set xrange [0:*]
set yrange [*:*] reverse
set offsets graph 0, graph 0.15, 0.2, 0.2
unset xtics
set ytics scale 0
set border 2
set key below
set style fill solid noborder

lives = "< grep ^Lives " . ARG1
plot lives using 3:0:(0):3:($0 - 0.4):0:ytic(2) with boxxyerror lc "#d55e00" title "cm.c", \
	lives using 4:0:(0):4:0:($0 + 0.4) with boxxyerror lc "#0072b2" title "mlx4\\_cm\\_pv", \
	for [side = 3:4] lives using side:($0 + 0.4 * (side - 3.5)):side with labels left offset 0.3,0 notitle
