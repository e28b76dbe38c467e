# Everything runs on this machine.
cores: all
scheduler: greedy
# Outputs appear by rename, so one that exists is whole, and only a missing one is made again.
rerun-triggers: mtime
ignore-incomplete: true
drop-metadata: true
# The workflow claims its folder itself, in a way that needs no unlocking after a crash.
nolock: true
