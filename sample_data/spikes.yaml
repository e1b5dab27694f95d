# For spikes.csv: four readings are wild, and an unloaded gauge reads zero.
x: load
y: strain
basis: poly(2)
constraints:
  - y(0) = 0
robust: tukey
