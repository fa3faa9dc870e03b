---
# roll.yml, with the survey and the staging that a ready-made playbook names in _rke2_rolling_restart_job.
- name: Read each host's settings
  ansible.builtin.import_tasks: settings.yml

- name: Ask the hosts what they are
  ansible.builtin.import_tasks: inspect.yml

- name: Find the playbook's own tasks
  noderoll_job:
    step: begin
  run_once: true
  register: _rke2_rolling_restart_job_files

- name: Find out what each host needs
  ansible.builtin.import_tasks: job_part.yml
  vars:
    _rke2_rolling_restart_part: survey
    _rke2_rolling_restart_takes_part: "{{ 'installation' in _rke2_rolling_restart_inspected and not _rke2_rolling_restart_others.is_refused }}"

- name: Plan the roll
  ansible.builtin.import_tasks: plan.yml

- name: Get each host ready for its turn
  ansible.builtin.import_tasks: job_part.yml
  vars:
    _rke2_rolling_restart_part: stage
    _rke2_rolling_restart_takes_part: "{{ inventory_hostname in _rke2_rolling_restart_schedule.starting }}"

- name: Take the turns
  ansible.builtin.import_tasks: turns.yml
  when: not _rke2_rolling_restart_part_ended.is_refused

- name: List the hosts that need no way back any more
  noderoll_job:
    step: list_settled
  run_once: true
  register: _rke2_rolling_restart_settled

- name: Remove their downloads, and what they have kept
  ansible.builtin.file:
    path: "{{ noderoll_folder }}"
    state: absent
  become: "{{ rke2_rolling_restart_become }}"
  check_mode: false
  diff: false
  changed_when: false
  # The report must still follow.
  ignore_unreachable: true
  failed_when: false
  when: >-
    inventory_hostname in _rke2_rolling_restart_settled.hosts
    or (inventory_hostname in _rke2_rolling_restart_settled.done and noderoll_folder in noderoll_host.job_folders)

- name: Report, and fail if the roll stopped
  ansible.builtin.import_tasks: report.yml
