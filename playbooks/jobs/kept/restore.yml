---
# A node that is back in service keeps running the new files, so it must keep them.
- name: Put the old files back
  ansible.builtin.script:
    cmd: "{{ [_rke2_rolling_restart_job_files.folder ~ '/kept/files.sh', 'restore', noderoll_folder ~ '/kept'] | map('quote') | join(' ') }}"
  become: "{{ rke2_rolling_restart_become }}"
  changed_when: true
  when: rke2_rolling_restart_reached in ['drained', 'restarted']
