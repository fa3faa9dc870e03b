---
# One part of a ready-made playbook, on all hosts side by side. A failure on any keeps the roll from starting.
- name: Run the playbook's own tasks
  become: "{{ rke2_rolling_restart_become }}"
  block:
    # It is a loop for the same reason as in hook.yml.
    - name: "Run the part {{ _rke2_rolling_restart_part }}"
      ansible.builtin.include_tasks:
        file: "{{ _rke2_rolling_restart_part_file }}"
      loop: >-
        {{ [_rke2_rolling_restart_job_files.folder ~ '/' ~ _rke2_rolling_restart_job[_rke2_rolling_restart_part]]
           if _rke2_rolling_restart_takes_part | bool else [] }}
      loop_control:
        loop_var: _rke2_rolling_restart_part_file
        label: "{{ _rke2_rolling_restart_part }}"
  rescue:
    - name: Note the failure
      noderoll_job:
        step: note_failure
        task: "{{ ansible_failed_task.name | default('a task') }}"
        hidden: "{{ ansible_failed_task.no_log | default(false) is truthy }}"

- name: Check that they passed on every host
  noderoll_job:
    step: end
    part: "{{ _rke2_rolling_restart_part }}"
  run_once: true
  register: _rke2_rolling_restart_part_ended
