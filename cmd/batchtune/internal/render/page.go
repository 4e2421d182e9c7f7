package render

import (
	_ "embed" // for the template
	"html/template"
	"io"

	"github.com/batching/batching/cmd/batchtune/internal/study"
)

var (
	//go:embed page.html
	pageSource   string
	pageTemplate = template.Must(template.New("page").Parse(pageSource))
)

type page struct {
	Met               bool
	Headline, Summary string
	Details, Notes    []string
	Results, Options  table
	CodeTitle, Code   string
	Figures           []figure
}

// Page writes a study as one HTML page, which has no script and loads nothing. It
// runs further simulations for its charts.
func Page(w io.Writer, s *study.Study, notes []string) (err error) {
	p := page{
		Met: s.Verdict() == study.Met, Summary: summary(s), Notes: notes,
		Results: resultTable(s), Options: optionTable(s), CodeTitle: codeTitle(s),
	}
	p.Headline, p.Details = verdict(s)
	if p.Code, err = Code(s); err != nil {
		return err
	}
	if p.Figures, err = figures(s); err != nil {
		return err
	}
	return pageTemplate.Execute(w, p)
}

func figures(s *study.Study) ([]figure, error) {
	reports, err := s.Sweep()
	if err != nil {
		return nil, err
	}
	timeline, err := s.Timeline()
	if err != nil {
		return nil, err
	}
	var all []figure
	for _, draw := range []func() (figure, error){
		sweep{s, reports}.latencyFigure,
		sweep{s, reports}.onTimeFigure,
		func() (figure, error) { return sizeFigure(s) },
		func() (figure, error) { return useFigure(s, timeline) },
		func() (figure, error) { return timelineFigure(s, timeline) },
	} {
		f, err := draw()
		if err != nil {
			return nil, err
		}
		all = append(all, f)
	}
	return all, nil
}
