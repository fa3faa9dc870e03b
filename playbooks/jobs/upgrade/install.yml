---
- name: Put the new version in place
  become: "{{ rke2_rolling_restart_become }}"
  when: not ansible_check_mode
  vars:
    noderoll_image_files: >-
      {{ dict(noderoll_images | map('regex_replace', '^', noderoll_host.data_dir ~ '/agent/images/')
              | zip(noderoll_images | map('regex_replace', '^', noderoll_downloads ~ '/'))) }}
    noderoll_files: "{{ noderoll_image_files | combine({} if noderoll_package.rc == 0 else noderoll_new_files) }}"
  block:
    - name: Keep the old files
      ansible.builtin.import_tasks: ../kept/keep.yml
      vars:
        noderoll_replaced: "{{ noderoll_files | list }}"

    - name: Replace the files
      ansible.builtin.copy:
        src: "{{ item.value }}"
        dest: "{{ item.key }}"
        remote_src: true
        follow: true
        mode: "{{ '0755' if item.key == noderoll_host.program or item.key.endswith('.sh') else '0644' }}"
      diff: false
      loop: "{{ noderoll_files | dict2items }}"
      loop_control:
        label: "{{ item.key }}"

    - name: Install the new packages
      ansible.builtin.import_tasks: install_rpms.yml
      vars:
        noderoll_rpms: "{{ noderoll_downloads }}/rpms"
      when: noderoll_package.rc == 0 and noderoll_package.stdout.split()[1] != noderoll_version[1:] | regex_replace('[+-]', '~')
