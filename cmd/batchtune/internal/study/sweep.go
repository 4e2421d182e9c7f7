package study

import "github.com/batching/batching/sim"

// Loads are the multiples of the load at which [Study.Sweep] runs.
var Loads = []float64{0.25, 0.5, 0.75, 1, 1.125, 1.25, 1.5, 1.75, 2}

// Sweep runs each outcome's setting at each of [Loads], and returns the reports by
// outcome and then by load.
func (s *Study) Sweep() ([][]sim.Report, error) {
	reports := make([][]sim.Report, len(s.Outcomes))
	for i := range reports {
		reports[i] = make([]sim.Report, len(Loads))
	}
	for j, load := range Loads {
		w := s.Workload.Faster(load)
		if err := each(len(s.Outcomes), func(i int) (err error) {
			reports[i][j], err = s.Outcomes[i].Run(w, nil)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return reports, nil
}
