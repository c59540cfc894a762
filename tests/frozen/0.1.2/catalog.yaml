apiVersion: mortise/v1
kind: Catalog
metadata: {name: frozen}
source: a made-up price list
observedAt: "2027-03-10T06:00:00Z"
currency: EUR
sizing: aws
includesOverlays: true
zones: [a, b]
types:
  c2:
    labels: {kubernetes.io/arch: amd64}
    capacity: {cpu: 2, memory: 8Gi, pods: 30}
    overhead: {cpu: 100m, memory: 1Gi}
    prices: {on-demand: {a: 0.2, b: 0.9}, spot: 0.08, reserved: {a: 0}}
    unavailable: {on-demand: [b]}
    freeReservations: {a: 2}
    estimated: [labels, pods]
  c8:
    capacity: {cpu: 8, memory: 32Gi}
    prices: {on-demand: 0.8}
