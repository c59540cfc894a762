# The whole repository is read at once, as a PDB and its workload are seldom in one file.
- id: mortise-lint
  name: mortise lint
  description: Finds mistakes in Karpenter's NodePools, budgets and protections. It needs mortise on PATH.
  entry: mortise lint -f .
  language: system
  pass_filenames: false
  files: \.(ya?ml|json|toml|tpl|tftpl|tmpl|gotmpl|j2|jinja2?|tf)$
