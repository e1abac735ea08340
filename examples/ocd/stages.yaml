# The order-aware network alone, on a simulated log in which a wrong answer primes the same misconception next.
# It needs the `neural` extra. The network is far narrower than the paper's, so that it trains in seconds on one core.
version: 1
protocol: completion

data: {needs: [simulate]}
split: {folds: 1}

stages:
  simulate: {answers: 30000, order_effect: 3}
  window: {}
  meta:
    targets: [correct, option]
    models:
      ocd: {embedding: 16, channels: 16, hidden: 32, depth: 1, dropout: 0.1, learning_rate: 0.01}
  stack: {needs: [meta], models: []}
