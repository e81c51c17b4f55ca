format_version: 1
traits:
  - {name: Total, min: 3, max: 15, step: 0.5}
  - {name: Ideas, min: 1, max: 5, kind: content, levels: {Beginning: 1, Secure: 3, Outstanding: 5}}
  - {name: Grammar, min: 1, max: 5, step: 0.5}
total: {trait: Total, weights: {Ideas: 2, Grammar: 1}}
