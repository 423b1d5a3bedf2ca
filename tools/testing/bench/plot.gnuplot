# SPDX-License-Identifier: GPL-2.0
# gnuplot -c plot.gnuplot TABLE SVG

set terminal svg size 860,340 font "sans,13" background "white"
set output ARG2
set multiplot layout 1,2
set logscale x
set xrange [3200:1280000]
set yrange [0:*]
set offsets 0, 0, graph 0.1, 0
set xtics ("6,400" 6400, "64,000" 64000, "640,000" 640000) nomirror
set ytics nomirror
set border 3
set grid ytics
set key at graph 0.95, graph 0.68 right
set xlabel "connections"

do for [panel in "2 4"] {
	first = panel + 0
	set title first == 2 ? "Instructions a connection" : "Bytes an established connection"
	plot ARG1 using 1:first with linespoints lw 2 pt 7 lc "#d55e00" title "cm.c", \
		"" using 1:first + 1 with linespoints lw 2 pt 5 lc "#0072b2" title "mlx4\\_cm\\_pv", \
		for [side = 0:1] "" using 1:first + side:first + side with labels offset 0,1 notitle
}
unset multiplot
