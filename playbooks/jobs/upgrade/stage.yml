---
# Check mode fetches and checks the files too, into a folder that it removes again.
- name: Make room for the way back
  ansible.builtin.import_tasks: ../kept/stage.yml

- name: Fetch the release
  check_mode: false
  diff: false
  block:
    - name: Ask for the free space
      ansible.builtin.command:
        argv: [df, -Pk, "{{ noderoll_folder }}"]
      register: noderoll_space
      changed_when: false

    - name: Check that there is room
      noderoll_job:
        step: check_room
        df: "{{ noderoll_space.stdout }}"
        images: "{{ [noderoll_source_folder] | product(noderoll_images) | map('join', '/') | list }}"

    - name: Look for the image archives of an air gap
      ansible.builtin.find:
        paths: ["{{ noderoll_host.data_dir }}/agent/images"]
        patterns: "{{ noderoll_host.product }}-*images*.tar*"
        file_type: any
      register: noderoll_old_images
      when: noderoll_source_folder is truthy and noderoll_images is falsy

    - name: Check that new ones will follow them
      ansible.builtin.assert:
        that: noderoll_old_images.files | default([]) is falsy
        fail_msg: >-
          The host takes its images from archives in {{ noderoll_host.data_dir }}/agent/images, and upgrade_folder has none.
          Add those of {{ noderoll_version }}, or remove the old ones if a registry serves the images.
        quiet: true

    - name: Ask whether the program came in a package  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [rpm, --query, --file, "{{ noderoll_host.program }}", --queryformat, "%{NAME} %{VERSION} %{RELEASE} %{ARCH} %{RSAHEADER:pgpsig}"]
      environment:
        LC_ALL: C
      register: noderoll_package
      changed_when: false
      # Ansible gives 2 for a host without rpm.
      failed_when: noderoll_package.rc not in [0, 2] and 'not owned by any package' not in noderoll_package.stdout

    - name: Make a folder for it
      ansible.builtin.file:
        path: "{{ noderoll_downloads }}/unpacked"
        state: directory
        mode: "0700"
      changed_when: false

    - name: Fetch it in the form that is installed
      ansible.builtin.include_tasks:
        file: "{{ 'stage_rpms.yml' if noderoll_package.rc == 0 else 'stage_files.yml' }}"

    - name: Bring the images of an air gap
      ansible.builtin.include_tasks: copy_checked.yml
      vars:
        noderoll_names: "{{ noderoll_images }}"
      when: noderoll_images is truthy
