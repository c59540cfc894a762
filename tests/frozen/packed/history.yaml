apiVersion: v1
kind: ConfigMap
metadata: {name: mortise-history, namespace: mortise}
data:
  history.json: '{"version":2,"knownSince":"2027-03-01T00:00:00Z","disruptions":[{"node":"recent","claim":"general-bbbbb","pool":"general","reason":"Drifted","startedAt":"2027-03-10T11:30:00Z","labels":{}}],"zonalShifts":{"eu-west-1b":"2027-03-10T09:00:00Z"}}'
binaryData:
  older.json.gz: H4sIAAAAAAACA42OQQrCMBBF7zLrBpJ2IWQneARXShdjO0pwzJQkRbDk7k4VceHGWQ2P/3l/gTHkNE8lSMzgjwtEGQk8TDhcaYQGBsZwU3ChSAnZ4HrKJxH+YgWJMEtUtEvhXF7dXDDpty1KW9tujO2Ms3vnfGu9tQeNMJ6I1bzU2jdQkDnQe8g/gofEdSzN5k65GLcOm2MJ/CN0H+EgGgDf1b4+ARhqUBH9AAAA
