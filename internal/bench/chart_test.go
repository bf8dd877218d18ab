package bench_test

import (
	"fmt"
	"math"
)

// chart draws a bar for Mulligan's ratio to its peer in each comparison that has one, on a scale of
// powers of two. Bars start at 1, and one that would leave the scale ends in a point at its edge.
func chart(tables []table) []byte {
	const left, doubling, top, row = 300, 80, 44, 28
	const least, most = 0.25, 8.0
	x := func(ratio float64) float64 { return left + doubling*math.Log2(min(max(ratio, least), most)/least) }

	var bars []byte
	y := top
	for _, s := range tables {
		peer, found := s.peer()
		if !found {
			continue
		}
		ratio, colour, workers := s.ratio(peer), "#1a7f64", "workers"
		if ratio < 1 {
			colour = "#bc4c00"
		}
		if peer.workers == 1 {
			workers = "worker"
		}
		end := x(ratio)
		tip := end
		if ratio < least || ratio > most {
			tip += math.Copysign(10, ratio-1)
		}
		bars = fmt.Appendf(bars, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-18, y+15, s.title)
		bars = fmt.Appendf(bars, `<path d="M%.0[1]f %[2]dH%.0[3]fL%.0[4]f %[5]dL%.0[3]f %[6]dH%.0[1]fZ" fill="%[7]s" stroke="%[7]s"/>`, x(1), y, end, tip, y+10, y+20, colour)
		bars = fmt.Appendf(bars, `<text x="%.0f" y="%d" text-anchor="end" font-weight="bold">%.2f×</text>`, x(most)+76, y+15, ratio)
		bars = fmt.Appendf(bars, `<text x="%.0f" y="%d">%s, %d %s</text>`+"\n", x(most)+84, y+15, peer.contender, peer.workers, workers)
		y += row
	}

	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1020 %d" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="24" font-weight="bold">Mulligan's messages a second, as a multiple of its peer's</text>
`, y+32, left)
	for tick := least; tick <= most; tick *= 2 {
		svg = fmt.Appendf(svg, `<path d="M%.0[1]f %[2]dV%[3]d" stroke="#afb8c1"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%[5]g×</text>`+"\n",
			x(tick), top-4, y, y+18, tick)
	}
	return append(append(svg, bars...), "</svg>\n"...)
}
