format_version: 1
traits:
  - name: Ideas
    min: 1
    max: 5
    description: How vivid the details are.
    levels:
      Beginning: {value: 1, description: Every detail is general.}
      Secure: 3
      Outstanding: {value: 5, description: Every detail is specific.}
  - {name: Grammar, min: 1, max: 5, step: 0.5}
