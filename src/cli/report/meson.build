page_parts = custom_target('page_parts',
  input: ['page/page.css', 'page/charts.js', 'page/page.js'],
  output: 'page_parts.h',
  command: [python, embed_script, '@INPUT@'],
  capture: true,
)

report_sources = [page_parts] + files(
  'analysis.c', 'as_html.c', 'as_json.c', 'as_text.c', 'findings.c',
  'leaks.c', 'report.c', 'thresholds.c',
)
