---
# Keeps the files in noderoll_replaced.
- name: Keep the old files
  ansible.builtin.script:
    cmd: "{{ ([_rke2_rolling_restart_job_files.folder ~ '/kept/files.sh', 'keep', noderoll_kept] + noderoll_replaced) | map('quote') | join(' ') }}"
  changed_when: false
