# For the files in gauges/: two pass, one has drifted and one has a bad reading.
x: reference
y: reading
basis:
  - offset: 1
  - gain: x
checks:
  - 0.98 <= gain <= 1.02
  - outliers == 0
