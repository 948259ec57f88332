# One team on one machine. Relative paths start at this file.
# docs/reference/settings.md lists every key.
graph:
  groups: [example]
  workspace_dir: ./workspace

workspace:
  # An unnamed local caller may read and propose. Approving always takes a key.
  profile: standard
  quorum: 1
  atomic_proposals: true
  reject_similarity: 0.75
  require_source: false
