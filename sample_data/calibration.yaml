# For calibration.csv: a sensor's output never falls as the pressure rises.
x: pressure
y: volts
basis: spline(8)
constraints:
  - y' >= 0
