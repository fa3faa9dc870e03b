---
- name: Replace the file
  become: "{{ rke2_rolling_restart_become }}"
  when: not ansible_check_mode
  block:
    - name: Keep the old file
      ansible.builtin.import_tasks: ../kept/keep.yml
      vars:
        noderoll_replaced: ["{{ noderoll_config }}"]

    - name: Write the new file
      ansible.builtin.template:
        src: "{{ noderoll_template }}"
        dest: "{{ noderoll_config }}"
        follow: true
        # A file that is there keeps its mode.
        mode: "{{ '0600' if noderoll_compared.changed | default(false) and noderoll_old_config.content is not defined else omit }}"
      diff: false
