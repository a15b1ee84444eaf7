# Swing a pendulum up; continuous actions
id: Pendulum-v1
