package bench_test

import (
	"fmt"
	"math"
)

// chart draws a bar for Mulligan's ratio to its peer in each comparison, on a scale of powers of ten.
func chart(tables []table) []byte {
	const left, decade, top, row = 270, 150, 44, 28
	x := func(ratio float64) float64 { return left + decade*math.Log10(2*ratio) }
	bottom := top + row*len(tables)

	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 %d" font-family="sans-serif" font-size="14" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="%d" y="24" font-weight="bold">Mulligan's messages a second, as a multiple of its peer's</text>
`, bottom+32, left)
	for _, tick := range []float64{1, 10, 100} {
		svg = fmt.Appendf(svg, `<path d="M%.0[1]f %[2]dV%[3]d" stroke="#afb8c1"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle">%[5]g×</text>`+"\n",
			x(tick), top-4, bottom, bottom+18, tick)
	}
	for i, s := range tables {
		y, ratio := top+row*i, s.results[0].rate/s.results[1].rate
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-12, y+15, s.title)
		svg = fmt.Appendf(svg, `<rect x="%d" y="%d" width="%.0f" height="20" fill="#1a7f64"/>`, left, y, max(x(ratio)-left, 1))
		svg = fmt.Appendf(svg, `<text x="%.0f" y="%d">%.3g× %s</text>`+"\n", max(x(ratio), left)+8, y+15, ratio, s.entries[1].contender)
	}
	return append(svg, "</svg>\n"...)
}
